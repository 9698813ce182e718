"""Files as people really have them in; pandas frames out."""

from linkfit.data.files.file import File, read
from linkfit.data.files.source import Loaded, ReadOptions

__all__ = ["File", "Loaded", "ReadOptions", "read"]
