"""A place for files where a sync costs nothing, and never stalls."""

import shutil
from pathlib import Path

_SHARED = Path("/dev/shm")
# None stands for the usual temporary folder. A container's /dev/shm may have only 64 MB.
MEMORY = _SHARED if _SHARED.is_dir() and shutil.disk_usage(_SHARED).free > 2 << 30 else None
