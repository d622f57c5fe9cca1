from anabranch.v1 import appends_pb2 as _appends_pb2
from anabranch.v1 import consumers_pb2 as _consumers_pb2
from anabranch.v1 import follow_pb2 as _follow_pb2
from anabranch.v1 import jobs_pb2 as _jobs_pb2
from anabranch.v1 import journal_pb2 as _journal_pb2
from anabranch.v1 import queues_pb2 as _queues_pb2
from anabranch.v1 import retention_pb2 as _retention_pb2
from anabranch.v1 import runs_pb2 as _runs_pb2
from anabranch.v1 import schedules_pb2 as _schedules_pb2
from anabranch.v1 import streams_pb2 as _streams_pb2
from google.protobuf import empty_pb2 as _empty_pb2
from google.protobuf import descriptor as _descriptor
from typing import ClassVar as _ClassVar

DESCRIPTOR: _descriptor.FileDescriptor
