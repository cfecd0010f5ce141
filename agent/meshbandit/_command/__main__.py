"""``python -m meshbandit._command`` is the ``meshbandit-agent`` command."""

from meshbandit._command import main

if __name__ == "__main__":
    main()
