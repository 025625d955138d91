package memdev

import (
	"slices"
	"syscall"

	"github.com/genverbs/verbs"
)

const multicastQPN = 0xffffff

func (c *context) AttachMcast(raw *verbs.QP, gid *verbs.GID, lid uint16) error {
	return with(c, AttachMcast, c.qps, raw, func(q *qp) error {
		group := addrOf(gid)
		if q.kind != verbs.IBV_QPT_UD || !group.IsMulticast() {
			return refuse(AttachMcast, syscall.EINVAL, "it takes a UD QP and a multicast address")
		}
		if c.dev.infiniBand() && !isMulticastLID(lid) {
			return refuse(AttachMcast, syscall.EINVAL, "%#x is not a multicast LID", lid)
		}
		if !slices.Contains(c.net.groups[group], q) {
			c.net.groups[group] = append(c.net.groups[group], q)
			q.groups++
		}
		return nil
	})
}

// DetachMcast works on a failed device too, whose QPs could not be destroyed otherwise.
func (c *context) DetachMcast(raw *verbs.QP, gid *verbs.GID, _ uint16) error {
	if err := c.dev.intercept(DetachMcast); err != nil {
		return err
	}
	c.net.lock()
	defer c.net.unlock()
	q, group := c.qps[raw], addrOf(gid)
	members := c.net.groups[group]
	i := slices.Index(members, q)
	if i < 0 {
		return refuse(DetachMcast, syscall.EINVAL, "the QP is not attached to %v", group)
	}
	q.groups--
	if c.net.groups[group] = slices.Delete(members, i, i+1); len(members) == 1 {
		delete(c.net.groups, group)
	}
	return nil
}
