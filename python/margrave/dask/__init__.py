"""One exact fit, and lazy predictions, on data that are spread over a Dask cluster."""

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError("margrave.dask needs Dask: pip install 'margrave[dask]'") from error

from margrave.dask._fitting import fit
from margrave.dask._predicting import predict

__all__ = ["fit", "predict"]
