"""This folder weighs the evidence that packages which import would fail in use."""
