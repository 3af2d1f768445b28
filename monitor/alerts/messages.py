"""An alert, and a message of alerts in each receiver's format. Names and errors stay plain text in all of them."""

from collections import Counter
from datetime import datetime

from msgspec.structs import replace

from shared.definitions.settings import Json
from shared.errors import shortened
from shared.runs.records import Record

# Teams refuses a message of more than 28 KB, and Slack a block of more than 3,000 characters.
_SHOWN_IN_CHAT, _LONGEST_IN_CHAT = 6, 700


class Cause(Record):
    pipeline: str
    activity: str
    message: str


class Alert(Record):
    # The same each time that this alert is sent.
    id: str
    event: str
    time: datetime
    summary: str
    detail: str = ""
    pipeline: str | None = None
    run_id: str | None = None
    trigger: str | None = None
    cause: Cause | None = None
    # Stored as the monitor's own address, from `#`. It gets the server's when it is sent.
    link: str | None = None

    @property
    def group(self) -> str:
        return " ".join(filter(None, (self.trigger or self.pipeline, self.event)))


class Message:
    def __init__(self, alerts: list[Alert], unlisted: dict[str, int], base_url: str | None) -> None:
        """`unlisted` counts, by group, the alerts of a storm that were not kept."""
        self.alerts = [replace(each, link=base_url and f"{base_url}/{each.link or ''}") for each in alerts]
        self.groups = Counter(each.group for each in alerts) + Counter(unlisted)
        self.count = self.groups.total()

    @property
    def title(self) -> str:
        if self.count == len(self.alerts) == 1:
            return _one_line(self.alerts[0].summary)
        common = [f"{group} ({count})" for group, count in self.groups.most_common(6)]
        return _one_line(f"{self.count} alerts: {', '.join(common[:5])}" + ", ..." * (len(common) > 5))

    def json(self) -> Json:
        alerts = [each.json() for each in self.alerts]
        return {"title": self.title, "count": self.count, "counts": dict(self.groups), "alerts": alerts}

    def text(self) -> str:
        parts = ["\n".join(filter(None, (each.summary, each.detail, each.link))) for each in self.alerts]
        return "\n\n".join([*parts, *self._rest(len(parts))])

    def slack(self) -> Json:
        def section(text: str, kind: str = "plain_text") -> Json:
            return {"type": "section", "text": {"type": kind, "text": _for_slack(text) if kind != "mrkdwn" else text}}

        blocks = [section(self.title)]
        for text, link in self._in_chat():
            blocks += [section(text)] if text else []
            blocks += [section(f"<{link}|Open in Headrace>", "mrkdwn")] if link else []
        return {"text": _for_slack(self.title), "mrkdwn": False, "blocks": blocks}

    def teams(self) -> Json:
        def block(text: str, **style: object) -> Json:  # unlike a TextBlock, this is not read as Markdown
            return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, **style}]}

        body = [block(self.title, weight="Bolder")]
        for text, link in self._in_chat():
            body += [block(text)] if text else []
            body += [block("Open in Headrace", selectAction={"type": "Action.OpenUrl", "url": link})] if link else []
        card = {"type": "AdaptiveCard", "version": "1.4", "body": body}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
        return {"type": "message", "attachments": [attachment]}

    def _in_chat(self) -> list[tuple[str, str | None]]:
        """Texts with their links. Each group's first alert comes before any group's second."""
        first = {each.group: each for each in reversed(self.alerts)}
        shown = sorted(self.alerts, key=lambda each: first[each.group] is not each)[:_SHOWN_IN_CHAT]
        texts = (f"{each.summary}\n{each.detail}".strip() if self.count > 1 else each.detail for each in shown)
        entries = [(shortened(text, _LONGEST_IN_CHAT), each.link) for text, each in zip(texts, shown, strict=True)]
        return [*entries, *((text, None) for text in self._rest(len(shown)))]

    def _rest(self, shown: int) -> list[str]:
        return [f"And {self.count - shown} more."] if self.count > shown else []


def _one_line(text: str) -> str:
    return shortened(" ".join(text.split()), 300)


def _for_slack(text: str) -> str:
    return shortened(text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"), 3000)
