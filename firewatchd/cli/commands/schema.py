import json
from typing import Annotated

import typer

from firewatchd.core.errors import UsageError


def command(
    name: Annotated[
        str, typer.Argument(help="config, camera, event, camera-state, node-state or heartbeat.")
    ],
) -> None:
    """Prints the JSON Schema of the configuration or of an MQTT payload."""
    from firewatchd.outputs.schemas import SCHEMA_MODELS, build_schema

    if name not in SCHEMA_MODELS:
        raise UsageError(f'no schema "{name}". Choose {", ".join(SCHEMA_MODELS)}')
    print(json.dumps(build_schema(name), indent=2))
