"""Which sinks of a data flow remember their rows for a recovery. See `activities.repeated_loads`."""

from typing import TYPE_CHECKING, Any

from activities.call import Call
from activities.dataflow.locations import Locations
from activities.dataflow.places import of_step
from activities.endpoints.files.places import locate
from shared.dataflows import options as models
from shared.dataflows.graph import FlowStep

if TYPE_CHECKING:
    from activities.repeated_loads import RepeatedLoad


def repeated_sink(call: Call, locations: Locations, step: FlowStep, options: Any) -> "RepeatedLoad | None":
    """Only one that appends rows."""
    if not call.repeats or isinstance(options, models.CacheSink):
        return None
    from activities.repeated_loads import files_in, repeated_load, rows_in, rows_in_delta  # slow to load

    if any(place.use == "clear" for place in of_step(call, locations, step, options)):
        return None
    if isinstance(options, models.KeyedSink) and not isinstance(options, models.TableSink):
        table = locations.table(step, options)
        return repeated_load(call, step.key, f"{table.store.name}/{table.path}", rows_in_delta(table))
    dataset = locations.dataset(step, options)
    if isinstance(options, models.FileSink):
        if options.partition_file_names or options.file_pattern or options.row_url_column:
            return None
        return repeated_load(call, step.key, dataset, files_in(locate(dataset).store))
    if isinstance(options, models.TableSink) and (options.pre_sqls or options.post_sqls):
        return None  # that SQL may count on getting all the rows
    return repeated_load(call, step.key, dataset, rows_in(call, dataset))
