"""`headrace backup`, `restore` and `rotate-key`."""

from headrace.commands.common import Commands, Options, add_command, refuse_options
from headrace.commands.following import CommandFactory
from headrace.commands.report import when
from headrace.commands.terminal import counted, print_json, say

_WHERE = "encryption.key in the home folder, or HEADRACE_ENCRYPTION_KEY"
_REPEATS = (
    "Triggers catch up from the backup, so their scripts, procedures and web calls since then will be done twice. "
    "An incremental copy fails if its sink may have had loads since then, and says what to do. If nothing ran after "
    "the backup, run: headrace watermarks confirm --all"
)


def register(commands: Commands) -> None:
    parser = add_command(commands, "backup", backup, "headrace backup /backups/headrace.backup")
    parser.add_argument("file", metavar="FILE")
    parser = add_command(commands, "restore", restore, "headrace restore /backups/headrace.backup --home ./new-home")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--force", action="store_true", help="replace the state that is there, after backing it up")
    add_command(commands, "rotate-key", rotate_key, "headrace rotate-key")


def _factory(options: Options) -> CommandFactory:
    refuse_options(options, "This command works on the state itself", "url", "local", "overrides")
    return CommandFactory(options)


def backup(options: Options) -> int:
    done = _factory(options).backup(options.file)
    if options.json:
        print_json(done)
    else:
        print(f"Wrote {done.file}: {counted(done.runs, 'run')}, {counted(done.watermarks, 'watermark')}.")
    say(f"The encryption key is not in the backup, and a restore needs it. Keep it apart: it is {_WHERE}.")
    return 0


def restore(options: Options) -> int:
    done = _factory(options).restore(options.file, force=options.force)
    if options.json:
        print_json(done)
    else:
        print(f"Restored {counted(done.backup.runs, 'run')} as of {when(done.backup.taken)} UTC.")
    if done.replaced:
        say(f"The state that was there is in {done.replaced}.")
    if done.keys:
        say(f"These keys work, as they did at the backup. Remove any that you have revoked: {', '.join(done.keys)}")
    if done.resumable:
        say(f"{counted(len(done.resumable), 'unfinished run')} will go on when `headrace serve` starts.")
    for run_id in done.failed:
        say(f"Run {run_id} cannot go on here. Use: headrace rerun {run_id[:8]} --from-failure")
    say(_REPEATS)
    if not done.has_key:
        say(f"The backup holds no encryption key. Before you go on, put the one that it was made with in {_WHERE}.")
    return 0


def rotate_key(options: Options) -> int:
    count = _factory(options).rotate_key()
    if options.json:
        print_json({"encrypted": count})
    else:
        print(f"Encrypted {counted(count, 'value')} with the new key.")
    say("Save the new key, and take a new backup. Elsewhere, earlier backups need the old key.")
    return 0
