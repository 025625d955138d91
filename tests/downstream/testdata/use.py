import ctypes

import verbs

print(verbs.ibv_wc_status_str(verbs.IBV_WC_REM_ACCESS_ERR).decode())
print(verbs.ibv_rate_to_mbps(verbs.IBV_RATE_10_GBPS))

wr = verbs.struct_ibv_send_wr()
wr.wr.rdma.rkey = 0x04030201
print(ctypes.sizeof(wr), bytes(wr).index(b"\x01\x02\x03\x04"), ctypes.sizeof(verbs.struct_ibv_cq))
