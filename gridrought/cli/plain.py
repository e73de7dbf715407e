"""Commands that only read, call their function and write, each declared in one line."""

import gridrought as gd
from gridrought.cli.declaring import Options, command
from gridrought.cli.inputs import Files, Pet, Reading, StoredIndex
from gridrought.cli.outputs import Destination


def command_of_index(panel: str, name: str) -> None:
    """For a function of an index."""

    @command(panel, name)
    def run(index: StoredIndex, options: Options, destination: Destination) -> None:
        destination.write(getattr(gd, name)(index.open(), **options), options)


def command_of_files(panel: str, name: str, *variables: str) -> None:
    """For a function of a Dataset that holds `variables`, or whatever the files have."""

    @command(panel, name, without=() if "pet" in variables else ["pet"])
    def run(
        files: Files, options: Options, destination: Destination, reading: Reading, pet: Pet = None
    ) -> None:
        # What the function takes itself, as `pet` does `lat`, is used whatever the files are.
        of_reader = reading.suiting(files).given
        reading = reading.changed(**dict.fromkeys(options.keys() - of_reader.keys()))
        data = reading.open_inputs(files, [[variable] for variable in variables], pet, options)
        destination.write(getattr(gd, name)(data, **options))
