"""Both ends of the stream's codec, with no sandbox between them."""

from cellwall_guest.protocol.frames import VERSION, WINDOW, Hello, Lane, Stream


def connected(limit=1 << 30, window=WINDOW):
    host, guest = (Stream(dict.fromkeys(Lane, limit), window, is_host=each) for each in (True, False))
    greet(host, guest)
    return host, guest


def greet(host, guest):
    host.greet()
    assert guest.receive(host.outgoing()) == [Hello(VERSION)]
    guest.greet()
    assert host.receive(guest.outgoing())[0] == Hello(VERSION)


def carry(sender, receiver, step=1 << 30):
    events = []
    while data := sender.outgoing():
        for start in range(0, len(data), step):
            events += receiver.receive(data[start : start + step])
        sender.receive(receiver.outgoing())
    return events
