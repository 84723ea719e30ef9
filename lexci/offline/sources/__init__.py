"""One module for each kind of recording. Each is a `lexci.offline.source.RecordingSource`."""
