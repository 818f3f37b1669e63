"""Cameras on loopback, for one test each."""

import base64
import contextlib
import http.server
import itertools
import socketserver
import struct
import threading
import time

import av
import cv2

LOGIN = "me:s3cret"


@contextlib.contextmanager
def serving(handler, tls=None):
    """Gives the server's HOST:PORT."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.handle_error = True, lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def web(respond):
    """A server that asks for `LOGIN`, then calls `respond(request, number of the connection)`."""
    numbers = itertools.count()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
                respond(self, next(numbers))
            else:
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="camera"\r\n\r\n')

        def log_message(self, *_):
            pass

    return Handler


def send_mjpeg(request, frames, interval_s):
    request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
    for frame in frames:
        jpeg = cv2.imencode(".jpg", frame[..., ::-1])[1].tobytes()
        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
        request.wfile.write(head + jpeg + b"\r\n")
        time.sleep(interval_s)


def rtsp(path):
    """A camera that plays a raw H.264 file in a loop, as RTP within the RTSP connection (RFC 2326, 6184)."""
    with av.open(str(path)) as file:
        frames = [bytes(packet).split(b"\0\0\1")[1:] for packet in file.demux() if packet.size]
    description = "v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            for count in itertools.count(1):
                method = self.rfile.readline().split()[0]
                while self.rfile.readline().strip():
                    pass
                body = description if method == b"DESCRIBE" else ""
                self.wfile.write(
                    f"RTSP/1.0 200 OK\r\nCSeq: {count}\r\nSession: 1\r\nContent-Length: {len(body)}\r\n"
                    f"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n{body}".encode()
                )
                if method == b"PLAY":
                    self.play()

        def play(self):
            sequence = itertools.count()
            for index, units in enumerate(itertools.cycle(frames)):
                for unit in units:
                    marker = 128 * (unit is units[-1])
                    rtp = (
                        struct.pack(">BBHII", 128, 96 + marker, next(sequence) % 2**16, 3600 * index, 1)
                        + unit
                    )
                    self.wfile.write(struct.pack(">cBH", b"$", 0, len(rtp)) + rtp)
                time.sleep(0.04)

    return Handler
