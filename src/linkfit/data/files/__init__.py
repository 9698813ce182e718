"""Files as people really have them in; pandas frames out."""

from linkfit.data.files.file import File, read
from linkfit.data.files.reader import ReadOptions

__all__ = ["File", "ReadOptions", "read"]
