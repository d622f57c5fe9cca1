"""Header blocks, against the other half of the hpack library."""

from hpack import Decoder, Encoder

from anabranch.transport.headers import HeaderDecoder, HeaderEncoder


def test_a_request_reads_back_however_often_it_is_sent():
    headers = [(b":path", b"/a"), (b"authorization", b"x" * 5000), (b"empty", b"")]
    encoder, peer = HeaderEncoder(), Decoder()
    for _ in range(2):
        assert peer.decode(encoder.encode(iter(headers)), raw=True) == headers


def test_the_same_block_means_other_headers_once_the_table_has_changed():
    peer, decoder, blocks = Encoder(), HeaderDecoder(1000), []
    for status in (b"0", b"0", b"0", b"7", b"7"):
        blocks.append(peer.encode([(b"grpc-status", status)]))
        assert decoder.decode(blocks[-1], raw=True) == [(b"grpc-status", status)]
    assert blocks[2] == blocks[4]
