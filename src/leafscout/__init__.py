"""Diagnose apple leaf diseases from photos.

>>> for record in leafscout.load().diagnose(["leaf.jpg"]):
...     print(record.status, record.labels, record.confidence)
"""

from leafscout.diagnosis.model import Model, load
from leafscout.diagnosis.record import Record
from leafscout.errors import LeafscoutError

__version__ = "0.3.0"
__all__ = ["LeafscoutError", "Model", "Record", "__version__", "load"]
