package ibverbs

import "github.com/genverbs/verbs"

// recvList is a chain of receives as the provider reads it. See sendList.
type recvList struct {
	wrs  []verbs.RecvWR
	sges []verbs.SGE
}

func (l *recvList) resize(n, sges int) {
	if n > cap(l.wrs) {
		room := max(n, 2*cap(l.wrs))
		l.wrs, l.sges = make([]verbs.RecvWR, room), make([]verbs.SGE, room*sges)
	}
	l.wrs = l.wrs[:n]
	var next *verbs.RecvWR
	for i := n - 1; i >= 0; i-- {
		wr := &l.wrs[i]
		wr.Next, wr.SGList, next = next, &l.sges[i*sges], wr
	}
}

// build checks and translates at least one request.
func (l *recvList) build(q *recvQueue, recvs []Recv) (err error) {
	if len(recvs) != len(l.wrs) {
		l.resize(len(recvs), q.sges)
	}
	wrs := l.wrs[:len(recvs)]
	for i := range recvs {
		r, wr := &recvs[i], &wrs[i]
		wr.WRID = r.ID
		switch {
		case r.ID > MaxID:
			return inRequest(i, r.ID, badID(r.ID))
		case len(r.More) == 0 && r.Buffer.usable(q.pd, LocalWrite):
			r.Buffer.describe(wr.SGList)
			wr.NumSGE = 1
		default:
			if wr.NumSGE, _, err = q.gather(l.sges[i*q.sges:], &r.Buffer, r.More, LocalWrite); err != nil {
				return inRequest(i, r.ID, err)
			}
		}
	}
	return nil
}
