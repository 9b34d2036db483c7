"""OpenCode. A plugin of ours runs inside it, and shares files with the adapter, so it opens no port.

    adapter  --launch.json, and offers in the inbox-->  plugin  --calls within the process-->  OpenCode
             <--state.json, and a log for each conversation--

The plugin is copied into the session's home at each start. It outlives agent upgrades: only add to its files.
"""
