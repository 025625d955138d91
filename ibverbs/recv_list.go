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
	for i := 0; ; i++ {
		if i += translatePlainRecvs(l.wrs[i:], recvs[i:], q.pd); i == len(recvs) {
			return nil
		}
		r, wr := &recvs[i], &l.wrs[i]
		if wr.WRID = r.ID; r.ID > MaxID {
			return inRequest(i, r.ID, badID(r.ID))
		}
		if wr.NumSGE, _, err = q.gather(l.sges[i*q.sges:], &r.Buffer, r.More, LocalWrite); err != nil {
			return inRequest(i, r.ID, err)
		}
	}
}

// translatePlainRecvs is translatePlainSends for receives.
func translatePlainRecvs(wrs []verbs.RecvWR, recvs []Recv, pd *PD) (n int) {
	wrs = wrs[:len(recvs)]
	var checked *MR
	for ; n < len(recvs); n++ {
		r, wr := &recvs[n], &wrs[n]
		b := &r.Buffer
		if uint64(b.length-1) >= longestBuffer || r.ID>>63|uint64(len(r.More)) != 0 {
			break
		}
		if b.mr != checked {
			if checked = b.mr; !checked.serves(pd, LocalWrite) {
				break
			}
		}
		wr.WRID, wr.NumSGE = r.ID, 1
		b.describe(wr.SGList)
	}
	return n
}
