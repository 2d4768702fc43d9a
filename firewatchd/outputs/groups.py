"""Camera groups, each of which is one fire zone of a panel."""

from firewatchd.alarms.snapshot import NodeSnapshot


def compute_group_flags(snapshot: NodeSnapshot) -> dict[str, dict[str, bool]]:
    """Returns `alarm` and `fault` by group. Each is true if it is for any camera of the group."""
    groups: dict[str, dict[str, bool]] = {}
    for camera_id, camera in snapshot.cameras.items():
        group_names = [camera.status.group]
        if not camera.status.group and camera_id in snapshot.config.invalid_cameras:
            group_names += snapshot.config.list_possible_groups(camera_id)
        for group in filter(None, group_names):
            flags = groups.setdefault(group, {"alarm": False, "fault": False})
            flags["alarm"] |= camera.status.alarm
            flags["fault"] |= camera.status.fault
    return groups
