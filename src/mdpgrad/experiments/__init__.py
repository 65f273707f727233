"""Many runs at once: `sweep`, where its runs are made and kept, and the papers' figures."""
