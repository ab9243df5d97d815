"""Blocks set as Markdown, LaTeX or plain text, and figures as SVG or TikZ."""
