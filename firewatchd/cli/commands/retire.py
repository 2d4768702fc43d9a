import os
from typing import Annotated

import typer

from firewatchd.cli.config_option import DEFAULT_CONFIG, ConfigFile
from firewatchd.core.errors import UsageError

PASSWORD_VARIABLE = "FIREWATCHD_MQTT_PASSWORD"


def command(
    node: Annotated[str, typer.Argument(description="The name of the node that will not return.")],
    config: ConfigFile = DEFAULT_CONFIG,
    user: Annotated[
        str | None,
        typer.Option(
            description=f"Another broker login. The password is asked for, or ${PASSWORD_VARIABLE}."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", description="Also clear an alarm that the node left latched.")
    ] = False,
) -> None:
    """Deletes the retained MQTT topics of a node that is gone for good."""
    import asyncio

    from pydantic import SecretStr

    from firewatchd.config.loader import load_config
    from firewatchd.config.names import check_node_name
    from firewatchd.outputs.mqtt.retirement import retire_node

    try:
        check_node_name(node)
    except ValueError as error:
        raise UsageError(f"NODE: {error}") from None
    mqtt = load_config(config).mqtt
    if not mqtt:
        raise UsageError(f"{config}: has no mqtt section, so there is no broker to clear")
    if user:
        password = os.environ.get(PASSWORD_VARIABLE) or typer.prompt("Password", hide_input=True)
        mqtt = mqtt.model_copy(update={"user": user, "password": SecretStr(password)})
    topic_count = asyncio.run(retire_node(mqtt, node, force))
    print(
        f'Deleted {topic_count} retained topics of "{node}". Remove it from the panel, and from '
        "peers and standby_for on the other nodes."
    )
