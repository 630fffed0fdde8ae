"""A terminal dashboard for compute nodes that says why the accelerators are waiting."""

from perfmon import _redirect

_redirect.install()
