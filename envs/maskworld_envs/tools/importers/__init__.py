"""Turns tool lists and OpenAPI documents into a draft spec."""
