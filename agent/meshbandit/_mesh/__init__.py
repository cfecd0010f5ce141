"""How sites talk to each other. Of its folders, only ``transport`` touches a socket."""
