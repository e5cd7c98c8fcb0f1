"""Work that needs no sweep and no Ray: training one config, refitting, evaluating, checking."""
