"""What kind of disk a folder is on, and whether it has room."""

import shutil
from pathlib import Path

from hardbank.shared.errors import PreconditionError

_FULL_BYTES = 1024 * 1024  # Less than this does not hold a shard's verdicts.
# A lock on these holds on every machine that mounts them, unless one of _LOCAL_LOCKS is among the mount's options.
_WITH_LOCKS = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "lustre", "gpfs", "ceph", "panfs", "wekafs"}
_WITH_LOCKS |= {"fuse.glusterfs", "fuse.ceph-fuse", "fuse.juicefs", "fuse.mfs"}
_LOCAL_LOCKS = {"nolock", "local_lock=all", "local_lock=posix", "nobrl", "localflock", "noflock"}
_WITHOUT_LOCKS = {"afs", "beegfs", "davfs", "webdav", "fuse.sshfs", "fuse.rclone", "fuse.s3fs", "fuse.gcsfuse"}
_WITHOUT_LOCKS |= {"fuse.goofys", "fuse.blobfuse", "fuse.blobfuse2"}


def is_full(folder: Path) -> bool:
    """A file system that states no size is taken to have room."""
    usage = shutil.disk_usage(folder)
    return usage.total > 0 and usage.free < _FULL_BYTES


def is_on_a_network(folder: Path) -> bool:
    """Refuses a network file system on which two machines could both think that they hold a file's lock."""
    import psutil

    place = folder.resolve()
    above = [each for each in psutil.disk_partitions(all=True) if place.is_relative_to(each.mountpoint)]
    if not above:
        return False
    mount = max(reversed(above), key=lambda each: len(each.mountpoint))  # A later mount covers an earlier one.
    local = sorted(_LOCAL_LOCKS.intersection(mount.opts.split(","))) if mount.fstype in _WITH_LOCKS else []
    if local or mount.fstype in _WITHOUT_LOCKS:
        kind = f"{mount.fstype} with {local[0]}" if local else mount.fstype
        raise PreconditionError(
            f"the home {folder} is on a network file system ({kind}) whose locks other machines do not see, so its "
            "databases could be damaged. Move the folder to a local disk and name it in HARDBANK_HOME, or keep the "
            "tables in PostgreSQL with HARDBANK_DATABASE_URL",
            reason="UNSAFE_HOME",
        )
    is_windows_drive = "drvfs" in f"{mount.fstype} {mount.opts}"  # As WSL mounts one.
    return mount.fstype in _WITH_LOCKS or is_windows_drive
