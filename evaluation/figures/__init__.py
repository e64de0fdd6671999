"""One sentence's tree or dependencies as SVG or LaTeX."""
