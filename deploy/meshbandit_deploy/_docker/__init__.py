"""``meshbandit run --docker``: a container for each site."""

from meshbandit_deploy._docker.run import run_in_docker

__all__ = ["run_in_docker"]
