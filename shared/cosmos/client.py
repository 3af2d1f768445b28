"""Opens a container. This module imports the SDK, which is an extra."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from azure.core.exceptions import AzureError, HttpResponseError
from azure.cosmos import ContainerProxy, CosmosClient, DatabaseProxy

from shared.connections.identity import credential_for
from shared.connections.resolver import Service
from shared.databases import login
from shared.definitions.cosmos import Account
from shared.errors import ActivityError
from shared.http.addresses import check_target, is_loopback
from shared.retrying import COSMOS, Transient
from shared.stopping import stop_signal
from shared.stores.azure.sdk_transport import StoppableTransport

# The SDK logs failures that it also raises.
logging.getLogger("azure.cosmos").addHandler(logging.NullHandler())


class _Transport(StoppableTransport):
    """Waits out throttling itself, since the SDK gives up after 30 seconds, and its waits cannot be stopped."""

    def send(self, request: Any, **options: Any) -> Any:
        return COSMOS.run(partial(super().send, request, **options), _throttling)


def _throttling(outcome: Any) -> Transient | None:
    if isinstance(outcome, Exception) or outcome.status_code != 429:
        return None
    wait = outcome.headers.get("x-ms-retry-after-ms", "").partition(".")[0]
    return Transient(min(int(wait) / 1000, 60) if wait.isdecimal() else None)


@contextmanager
def open_container(service: Service, name: str, regions: list[str]) -> Iterator[tuple[DatabaseProxy, ContainerProxy]]:
    """The SDK's failures within the block become ActivityError."""
    account = service.settings(Account)
    written = login.parse(service, account.connection_string)
    endpoint = (account.account_endpoint or written.get("accountendpoint", "")).strip()
    database, key = account.database or written.get("database"), account.account_key or written.get("accountkey")
    if not (endpoint and database):
        raise login.failure(service, "it needs an account endpoint and a database.")
    is_local = is_loopback(check_target(endpoint).host)
    if key:
        service.resolver.secrets.add(key)
    credential = key or credential_for(account, service.resolver, stand_in=is_local and bool(service.resolver.local))
    place = f"Linked service '{service.name}', container '{name}'"
    try:
        with CosmosClient(
            endpoint,
            credential,
            transport=_Transport(),
            preferred_locations=regions,
            enable_endpoint_discovery=not is_local,
            retry_throttle_total=1,
            user_agent_suffix="Headrace",
        ) as client:
            proxy = client.get_database_client(database)
            yield proxy, proxy.get_container_client(name)
    except AzureError as error:
        stop_signal().check()
        raise ActivityError(f"{place}: {reason_of(error)}") from None
    except (ValueError, KeyError, TypeError) as error:  # the SDK checks neither the key nor what it is sent
        raise ActivityError(f"{place}: the key is not base64, or the answer is not Cosmos DB's ({error!r}).") from None


def reason_of(error: AzureError) -> str:
    status = error.status_code if isinstance(error, HttpResponseError) else None
    meaning = {401: "Cosmos DB refused the login. ", 403: "Cosmos DB refused the request. "}
    meaning |= {404: "The database or the container does not exist. ", 429: "Its throughput stayed used up. "}
    return f"{meaning.get(status or 0, '')}{str(error.message).strip()[:1000]}"
