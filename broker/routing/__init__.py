"""Who gets which message, and when. Nothing here holds a socket."""
