"""Neumann, Rafferty & Griffiths (2014): optimists who plan only a few years ahead."""
