name: Results from hardware
description: Report what verbscheck or verbsperf did on a real adapter, whether it passed or failed.
title: "Hardware: "
body:
  - type: markdown
    attributes:
      value: The reports may hold your hosts' names and addresses. Remove what you do not want to publish.
  - type: input
    id: adapter
    attributes:
      label: Adapter
      description: Its model, firmware and link speed.
    validations:
      required: true
  - type: dropdown
    id: network
    attributes:
      label: Network
      options: [InfiniBand, RoCE, iWARP, EFA, Another]
    validations:
      required: true
  - type: textarea
    id: hosts
    attributes:
      label: Hosts
      description: One or two, with CPU, distribution and kernel, and any VM or container.
    validations:
      required: true
  - type: input
    id: version
    attributes:
      label: Version of this module
      description: The `mod` line of `go version -m $(which verbscheck)`, or the commit.
    validations:
      required: true
  - type: textarea
    id: verbscheck
    attributes:
      label: verbscheck
      description: The command and its output. `verbscheck -path all -time -json` covers the most.
      render: text
  - type: textarea
    id: verbsperf
    attributes:
      label: verbsperf
      description: Both ends' commands and output. Add perftest's for the same test if you can.
      render: text
  - type: textarea
    id: notes
    attributes:
      label: Anything else
      description: Such as the kernel's messages during a failure.
