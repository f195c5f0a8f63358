"""A report as terminal text, a page, LaTeX or figures. No renderer knows an analysis by name."""
