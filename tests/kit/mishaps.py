"""This module runs a command into a kill, an interrupt or a full disk at one of its writes."""

import json
from pathlib import Path

from kit.packages import write_files

TRIPWIRE = Path(__file__).with_name("tripwire.py")


def run_into(world, argv, folders, number=0, mishap=""):
    """Run a command with a mishap at one write in the folders. Return its status, output and number of writes."""
    counter = world.folder / "writes"
    write_files(world.folder, {"tripwire/sitecustomize.py": TRIPWIRE.read_text(), "writes": ""})
    wire = json.dumps([str(counter), number, mishap, *map(str, folders)])
    noting_its_id = ["sh", "-c", 'echo $$ > "$0.pid"; exec "$@"', counter]
    world.process_options = {"start_new_session": True}
    with world.start(*noting_its_id, *argv, PYTHONPATH=str(world.folder / "tripwire"), TRIPWIRE=wire) as run:
        text = "".join(run.communicate())
    return run.returncode, text, counter.stat().st_size
