"""Phones, simulators, boards and security keys."""

from wardn.guards.shell.call import ProgramCall
from wardn.guards.shell.model import DESTRUCTIVE, UNKNOWN
from wardn.guards.shell.program import Arguments, Program, Table
from wardn.guards.shell.programs import wrappers

_WHY = "wipes a device, or an app's data"
_WIPES = Program(DESTRUCTIVE, "text", why=_WHY)
_UNINSTALLS = Program(DESTRUCTIVE, "text", dry="-k", why=_WHY)  # `-k` keeps the data
_PACKAGES = Program(UNKNOWN, sub={"clear remove-user": _WIPES, "uninstall": _UNINSTALLS})
_SIMULATORS = Program(UNKNOWN, values="--set", sub={"erase delete uninstall": _WIPES})


def _broadcast(call: ProgramCall, arguments: Arguments) -> None:
    if any(action.endswith((".MASTER_CLEAR", ".FACTORY_RESET")) for action in arguments.all_of("-a")):
        call.found(DESTRUCTIVE, _WHY)


TABLE: Table = {
    "adb": Program(
        UNKNOWN,
        flags="-a -d -e",
        values="-s -t -H -P -L",
        sub={
            "shell exec-out": Program(UNKNOWN, "command", flags="-n -T -x", check=wrappers.remote_shell),
            "uninstall": _UNINSTALLS,
        },
        inherit=False,
    ),
    "pm": _PACKAGES,
    "am": Program(UNKNOWN, "text", values="-a", check=_broadcast),
    "run-as": Program(UNKNOWN, "command", skip=1),
    "fastboot": Program(
        UNKNOWN,
        values="-s --slot",
        destructive="-w",
        why=_WHY,
        sub={
            "erase format flash flashall update wipe-super delete-logical-partition": _WIPES,
            "flashing oem": Program(UNKNOWN, sub={"lock unlock unlock_critical": _WIPES}),
        },
    ),
    "simctl": _SIMULATORS,
    "devicectl": Program(UNKNOWN, sub={"device": Program(UNKNOWN, sub={"uninstall": _WIPES})}),
    "xcrun": Program(UNKNOWN, "command", flags="-l -v -n -k -r", values="--sdk --toolchain"),
    "idevicerestore": _WIPES,
    "ideviceinstaller": Program(
        UNKNOWN, values="-u", destructive="-U --uninstall", why=_WHY, sub={"uninstall": _WIPES}
    ),
    "esptool esptool.py": Program(
        UNKNOWN,
        values="-p --port -b --baud -c --chip",
        sub={"erase_flash erase-flash erase_region erase-region": _WIPES},
    ),
    "flashrom": Program(UNKNOWN, values="-p -c", destructive="-E --erase -w --write", why=_WHY),
    "nrfjprog": Program(UNKNOWN, destructive="-e --eraseall --recover --chiperase", why=_WHY),
    "ykman": Program(
        UNKNOWN, values="-d --device", sub={"fido piv oath openpgp config": Program(UNKNOWN, sub={"reset": _WIPES})}
    ),
}
