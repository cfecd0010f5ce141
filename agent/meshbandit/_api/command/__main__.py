"""``python -m meshbandit._api.command`` is the ``meshbandit-agent`` command."""

from meshbandit._api.command import main

if __name__ == "__main__":
    main()
