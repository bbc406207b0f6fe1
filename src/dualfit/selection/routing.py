"""What a search asks for when scikit-learn's metadata routing is on."""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import get_routing_for_object


class RoutesGroups(BaseEstimator):  # type: ignore[misc]
    def get_metadata_routing(self) -> Any:
        """Unless told otherwise, `fit` asks for `groups` exactly when `cv` does."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups", False) is None:
            wanted = get_routing_for_object(self.cv).split.requests.get("groups")
            request.fit.add_request(param="groups", alias=wanted or False)
        return request
