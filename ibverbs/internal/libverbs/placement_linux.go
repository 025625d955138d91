package libverbs

import (
	"os"

	"golang.org/x/sys/unix"
)

// AwaitPlacement waits for an RCU grace period. siw checks a key and copies the
// segment under one spinlock (siw_qp_llp_data_ready), so none spans such a period.
// A verb that takes the QP's lock would do too, but siw overlooks what arrives meanwhile.
func (*device) AwaitPlacement() error {
	const global = 1 // MEMBARRIER_CMD_GLOBAL
	if _, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, global, 0, 0); errno != 0 {
		return os.NewSyscallError("membarrier", errno)
	}
	return nil
}
