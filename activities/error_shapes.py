"""ADF's error codes and message shapes, which logging frameworks parse. Headrace's own explanation goes inside.

Each function is the `shape_error` of an activity type. It gets a reply whose message is masked already, because masking
would take the quotes of these shapes for quoted data.
"""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from activities.call import Call
from shared.databases.model import CannotConnect, DatabaseError
from shared.definitions import catalog
from shared.definitions.catalog.entries import FileConnector
from shared.errors import ActivityError, with_causes
from shared.runs.messages import Reply
from shared.stores.errors import PathNotFound

_EXCEPTION = "Microsoft.DataTransfer.Common.Shared.HybridDeliveryException"
# What a Copy's `output.errors` has for each name.
_NUMBERS = {"UserErrorFileNotFound": 9012, "UserErrorSourceBlobNotExist": 9013, "SqlOperationFailed": 22301}
_OTHER_NUMBER = 11000
# The step that a flow's message begins with. A source's failure may have come up while a sink was reading.
_FLOW_STEP = re.compile(r"^(?:sink '[^']*': (?=source '))?(\w)(\w* '[^']*':)")
_SHAPES = re.compile(
    rf"(?:Failure happened on '\w+' side\. )?ErrorCode=\w+,'Type={_EXCEPTION},Message="
    r"|(?: ErrorCode: 'PathNotFound'\.)?,Source=Headrace,(?:SqlErrorNumber=\d+,)?'"
    r"|Execution fail against sql server\. Sql error number: \d+\. Error Message: "
)
_FLOW_SHAPE = re.compile(
    r'\{"StatusCode":"\w+","Message":"Job failed due to reason: ((?:[^"\\]|\\["\\nrt])*+)","Details":"[\w-]*"\}'
)


def explanation(message: str) -> str:
    """A message without ADF's shape around it, for people who read only its start."""
    message = _SHAPES.sub("", message)
    return _FLOW_SHAPE.sub(lambda found: json.loads(f'"{found[1]}"', strict=False), message)


class _Cause(NamedTuple):
    name: str
    text: Callable[[str], str] = str
    fields: str = ""
    is_missing_path: bool = False


def copy(call: Call, error: ActivityError, reply: Reply) -> Reply:
    from activities.copy.job import SourceError

    side, cause = "Source" if isinstance(error, SourceError) else "Sink", _cause(call, error)
    if cause.is_missing_path:  # ADF names no side for this
        side = ""
    reply = _reworded(reply, "2200", _transfer_message(side, cause))
    assert reply.error
    entry = {
        "Code": _NUMBERS.get(cause.name, _OTHER_NUMBER),
        "Message": reply.error.message,
        "EventType": 0,
        "Category": 5,
        "Data": {"FailureInitiator": side} if side else {},
        "MsgId": None,
        "ExceptionType": None,
        "Source": None,
        "StackTrace": None,
        "InnerEventInfos": [],
    }
    return replace(reply, output=(reply.output or {}) | {"errors": [entry]})


def lookup(call: Call, error: ActivityError, reply: Reply) -> Reply:
    return _reworded(reply, "2100", _transfer_message("Source", _cause(call, error)))


def metadata(call: Call, error: ActivityError, reply: Reply) -> Reply:
    return _reworded(reply, "2011", _transfer_message("", _cause(call, error)))


def procedure(call: Call, error: ActivityError, reply: Reply) -> Reply:
    if not any(isinstance(each, DatabaseError) for each in with_causes(error)):
        return _reworded(reply, "2402", str)
    number = _sql_number(error)
    opening = f"Execution fail against sql server. Sql error number: {number or 0}. Error Message: "
    return _reworded(reply, "2402", lambda text: opening + text.removesuffix(f" (error {number})"))


def data_flow(call: Call, error: ActivityError, reply: Reply) -> Reply:
    code = "DFExecutorUserError"

    def as_json(text: str) -> str:
        reason = _FLOW_STEP.sub(lambda step: f"at {step[1].upper()}{step[2]}", text)
        fields = {"StatusCode": code, "Message": f"Job failed due to reason: {reason}", "Details": error.code}
        return msgspec.json.encode(fields).decode()

    return _reworded(reply, code, as_json)


def _reworded(reply: Reply, code: str, shape: Callable[[str], str]) -> Reply:
    assert reply.error
    error = replace(reply.error, error_code=code, message=shape(reply.error.message), details=[])
    return replace(reply, error=error, secure_message=reply.secure_message and shape(reply.secure_message))


def _transfer_message(side: str, cause: _Cause) -> Callable[[str], str]:
    opening = f"Failure happened on '{side}' side. " if side else ""
    opening += f"ErrorCode={cause.name},'Type={_EXCEPTION},Message="
    return lambda text: f"{opening}{cause.text(text)},Source=Headrace,{cause.fields}'"


def _cause(call: Call, error: ActivityError) -> _Cause:
    for each in with_causes(error):
        if isinstance(each, PathNotFound) and error.code == each.code:
            return _Cause(_not_found(call, each), "{} ErrorCode: 'PathNotFound'.".format, is_missing_path=True)
        if isinstance(each, CannotConnect) and not error.code:
            return _Cause("SqlFailedToConnect")
        if isinstance(each, DatabaseError) and not error.code:
            number = _sql_number(error)
            fields = f"SqlErrorNumber={number}," if number else ""
            return _Cause(
                "SqlOperationFailed", "A database operation failed with the following error: '{}'".format, fields
            )
    return _Cause(error.code or "UserErrorFailedOperation")


def _not_found(call: Call, error: PathNotFound) -> str:
    service = call.resolver.factory.find("linkedService", error.store)
    connector = service and catalog.connector(service.type)
    return connector.not_found_code if isinstance(connector, FileConnector) else "UserErrorFileNotFound"


def _sql_number(error: ActivityError) -> int | None:
    return next((each.number for each in with_causes(error) if isinstance(each, DatabaseError) and each.number), None)
