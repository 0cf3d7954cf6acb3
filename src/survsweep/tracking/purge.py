"""MLflow's command line, in a process where `mlflow gc` deletes no artifact file.

In a copied root, runs still have the artifact paths of the original, whose files must stay.
"""

from unittest.mock import patch

from mlflow.cli import cli
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

if __name__ == "__main__":
    with patch.object(LocalArtifactRepository, "delete_artifacts"):
        cli()
