"""Delivers one message to a webhook or a mail server. No error quotes a URL, since that is the receiver's secret."""

import os
import re
from urllib.parse import unquote, urlsplit

from monitor.alerts.messages import Message
from monitor.alerts.rules import Rule, check_webhook
from shared.connections.resolver import secret_variable
from shared.errors import HeadraceError, UsageError
from shared.http.addresses import is_loopback, origin_of

_SECONDS = 10
_SMTP = "HEADRACE_SMTP_URL"
_SMTP_PORTS = {"smtp": 587, "smtps": 465}
_FORMAT_BY_HOST = {"slack": r"hooks\.slack\.com", "teams": r".+\.(webhook\.office|api\.powerplatform)\.com"}


def receiver_of(rule: Rule) -> str:
    """For people to read."""
    if rule.webhook:
        return f"the webhook on {origin_of(rule.webhook).host}"
    return ", ".join(rule.addresses) or f"the webhook in {secret_variable(rule.webhook_secret)}"


def require_settings(rule: Rule) -> None:
    """Raises UsageError if the environment lacks what the rule needs."""
    if rule.mail:
        _mail_server()
    else:
        _url_of(rule)


def send(rule: Rule, message: Message) -> str:
    """Raises HeadraceError if it reached nobody. Returns a warning if it reached only some of the addresses."""
    if not rule.mail:
        _post(rule, message)
    elif refused := _mail(rule, message):
        return f"The mail server refused {', '.join(refused)}, and took it for the others."
    return ""


def _url_of(rule: Rule) -> str:
    if rule.webhook:
        return rule.webhook
    variable = secret_variable(rule.webhook_secret)
    url = os.environ.get(variable, "").strip()
    check_webhook(url, variable)
    return url


def _post(rule: Rule, message: Message) -> None:
    import httpx

    url = _url_of(rule)
    host = origin_of(url).host
    usual = next((kind for kind, hosts in _FORMAT_BY_HOST.items() if re.fullmatch(hosts, host)), "json")
    body = {"json": message.json, "slack": message.slack, "teams": message.teams}[rule.format or usual]()
    try:
        with httpx.stream("POST", url, json=body, timeout=_SECONDS, trust_env=not is_loopback(host)) as answer:
            status = answer.status_code
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        reason = error if isinstance(error, httpx.ConnectError) else type(error).__name__
        raise HeadraceError(f"It could not be reached: {reason}.") from None
    if not 200 <= status < 300:
        raise HeadraceError(f"It answered with status {status}.")


def _mail_server() -> tuple[str, str, int, str, str]:
    """Its scheme, host, port, user and password."""
    try:
        url = urlsplit(os.environ.get(_SMTP, "").strip())
        if url.scheme in _SMTP_PORTS and url.hostname and url.path in ("", "/") and not (url.query or url.fragment):
            port = url.port or _SMTP_PORTS[url.scheme]
            return url.scheme, url.hostname, port, unquote(url.username or ""), unquote(url.password or "")
    except ValueError:
        pass
    raise UsageError(f"Alerts by mail need {_SMTP}, as smtp://USER:PASSWORD@HOST:587. Percent-encode the password.")


def _mail(rule: Rule, message: Message) -> list[str]:
    """Returns the addresses that the server refused."""
    import smtplib
    import ssl
    from email.message import EmailMessage
    from email.utils import formatdate, make_msgid

    scheme, host, port, user, password = _mail_server()
    try:
        mail = EmailMessage()
        mail["From"] = os.environ.get("HEADRACE_MAIL_FROM") or (user if "@" in user else rule.addresses[0])
        mail["To"], mail["Subject"] = ", ".join(rule.addresses), f"Headrace: {message.title}"
        mail["Date"], mail["Message-ID"], mail["Auto-Submitted"] = formatdate(), make_msgid(), "auto-generated"
        mail.set_content(message.text(), cte="quoted-printable")
        tls = ssl.create_default_context()
        with (
            smtplib.SMTP_SSL(host, port, timeout=_SECONDS, context=tls)
            if scheme == "smtps"
            else smtplib.SMTP(host, port, timeout=_SECONDS)
        ) as server:
            server.ehlo_or_helo_if_needed()
            # A password never crosses the network in the clear: starttls fails if the server lacks it.
            if scheme == "smtp" and (server.has_extn("starttls") or (user and not is_loopback(host))):
                server.starttls(context=tls)
            if user:
                server.login(user, password)
            return list(server.send_message(mail))
    except (OSError, ValueError) as error:
        reason = "a name or password is not ASCII" if isinstance(error, UnicodeError) else error
        raise HeadraceError(f"The mail server {host} did not take it: {reason}") from None
