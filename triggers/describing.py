"""When a trigger fires, in words."""

from shared.definitions.triggers import BlobEventRules, CustomEventRules, Rules, ScheduleRules, TumblingRules

_PLACES = ("first", "second", "third", "fourth", "fifth")
_WORKDAYS = frozenset(("Monday", "Tuesday", "Wednesday", "Thursday", "Friday"))
_DAY_SETS = {_WORKDAYS: ["Monday to Friday"], _WORKDAYS | {"Saturday", "Sunday"}: ["all days"]}


def schedule_of(rules: Rules) -> str:
    match rules:
        case ScheduleRules():
            return _recurrence(rules)
        case TumblingRules():
            delay = (
                f", {rules.delay} after each window {'ends' if rules.style == 'EndOfInterval' else 'starts'}"
                if rules.delay
                else ""
            )
            upstream = ", ".join(dict.fromkeys(each.upstream or "its earlier windows" for each in rules.depends_on))
            return _every(rules.interval, rules.frequency) + delay + (upstream and f", after {upstream}")
        case BlobEventRules():
            events = " or ".join(each.rpartition("Blob")[2].lower() for each in rules.events)
            return f"When {rules.blob_path_begins_with}*{rules.blob_path_ends_with} is {events}"
        case CustomEventRules():
            subject = f"{rules.subject_begins_with}*{rules.subject_ends_with}"
            return f"On {' or '.join(rules.events) or 'any event'}" + (f" for {subject}" if subject != "*" else "")
    return ""


def time_zone_of(rules: Rules) -> str:
    if isinstance(rules, ScheduleRules):
        return rules.recurrence.time_zone or "UTC"
    return "UTC" if isinstance(rules, TumblingRules) else ""


def _every(interval: int, frequency: str) -> str:
    return f"Every {frequency.lower()}" if interval == 1 else f"Every {interval} {frequency.lower()}s"


def _recurrence(rules: ScheduleRules) -> str:
    recurrence, schedule = rules.recurrence, rules.recurrence.schedule
    days: list[str] = [*schedule.week_days]
    days = _DAY_SETS.get(frozenset(days), days)[:]
    days += [f"day {day}" if day > 0 else f"day {-day} from the end" for day in schedule.month_days]
    for each in schedule.monthly_occurrences:
        number = each.occurrence or 0
        place = _PLACES[number - 1] if number > 0 else "last" if number == -1 else f"{_PLACES[-number - 1]} last"
        days.append(f"the {place} {each.day}" if number else f"each {each.day}")
    text = _every(recurrence.interval, recurrence.frequency) + (f" on {', '.join(days)}" if days else "")
    start, is_short = recurrence.moment(recurrence.start_time), recurrence.frequency in ("Minute", "Hour")
    minutes = sorted(set(schedule.minutes)) or [start.minute]
    hours = sorted(set(schedule.hours)) or ([] if is_short or schedule.minutes else [start.hour])
    if recurrence.frequency == "Minute" and not schedule.minutes:
        return text + (f" in the hours {', '.join(map(str, hours))}" if hours else "")
    if 0 < len(hours) * len(minutes) <= 6:
        return f"{text} at " + ", ".join(f"{hour:02}:{minute:02}" for hour in hours for minute in minutes)
    if is_short and recurrence.interval > 1 and not (hours or schedule.minutes):
        return f"{text} from {start:%Y-%m-%d %H:%M}"
    text += " at " + ", ".join(f":{minute:02}" for minute in minutes)
    return text + (f" in the hours {', '.join(map(str, hours))}" if hours else "" if is_short else " of each hour")
