"""An environment: its model, the rules that span components, the wiring, and a run under mocks."""
