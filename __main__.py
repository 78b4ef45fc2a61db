"""The Pulumi program. Each stack's file says what its environment holds."""

from metalfleet.stacks.program import main

main()
