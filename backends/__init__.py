"""The count stores that ship with streamfim."""
