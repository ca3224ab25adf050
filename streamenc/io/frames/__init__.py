"""Dataframe input and output. Imported on first use, so that `import streamenc` stays fast."""
