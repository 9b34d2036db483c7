from tests.harness.conftest import coder, kind, model

__all__ = ["coder", "kind", "model"]
