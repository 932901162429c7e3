"""Materials' part in maintenance."""

from hardbank.services.materials.maintenance import checks, embeddings, frames, orphans
from hardbank.services.materials.maintenance.holdings import STORE
from hardbank.shared.maintenance.stores import MaintenanceSpec
from hardbank.v1 import ops_pb2 as pb

MAINTENANCE = MaintenanceSpec(
    [STORE],
    {
        pb.ACTION_PRUNE_FRAMES: frames.prune,
        pb.ACTION_CHECK_MATERIALS: orphans.check,
        pb.ACTION_PRUNE_MATERIALS: orphans.prune,
        pb.ACTION_REINDEX: embeddings.refresh,
    },
    checks.examine,
)
