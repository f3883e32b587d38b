"""PowerShell and cmd. Names are in lower case."""

from wardn.guards.shell.model import DESTRUCTIVE, READ, UNKNOWN, WRITE
from wardn.guards.shell.program import Program, Table
from wardn.guards.shell.programs import windows

TABLE: Table = {
    "powershell pwsh cmd": Program(UNKNOWN, parse=windows.launcher),
    "invoke-expression iex": Program(UNKNOWN, parse=windows.evaluate),
    "invoke-webrequest invoke-restmethod iwr irm": Program(UNKNOWN, parse=windows.fetch),
    "foreach-object % where-object invoke-command start-process": Program(UNKNOWN, parse=windows.block),
    """get-childitem gci get-content get-item get-itemproperty get-location get-process get-service get-date
    get-command get-member get-filehash get-acl get-psdrive get-computerinfo test-path resolve-path split-path
    join-path select-string select-object sort-object measure-object group-object compare-object format-table
    format-list out-string out-null convertto-json convertfrom-json write-output write-host findstr tasklist
    systeminfo""": Program(READ, parse=windows.inspect),
    """new-item set-content add-content out-file copy-item move-item rename-item set-itemproperty expand-archive
    compress-archive stop-process taskkill xcopy""": Program(WRITE, parse=windows.change),
    "remove-item ri del erase rd clear-content": Program(DESTRUCTIVE, parse=windows.remove),
    """clear-disk format format-volume initialize-disk clear-recyclebin clear-eventlog stop-computer
    restart-computer""": DESTRUCTIVE,
    "robocopy": Program(WRITE, parse=windows.mirror),
    "wevtutil": Program(UNKNOWN, sub={"cl clear-log": DESTRUCTIVE}),
}
