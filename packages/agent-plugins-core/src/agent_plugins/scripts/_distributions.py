"""Relate the names of Python modules to those of the distributions that hold them."""

import re

from .._text import canonical

# Only where the two differ. The first distribution is the usual one.
_HOLDERS = {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "Cryptodome": "pycryptodomex",
    "MySQLdb": "mysqlclient",
    "OpenGL": "pyopengl",
    "OpenSSL": "pyopenssl",
    "PIL": "pillow",
    "Xlib": "python-xlib",
    "atlassian": "atlassian-python-api",
    "attr": "attrs",
    "barcode": "python-barcode",
    "binance": "python-binance",
    "bs4": "beautifulsoup4",
    "bson": "pymongo",
    "cairo": "pycairo",
    "camelot": "camelot-py",
    "community": "python-louvain",
    "cv2": "opencv-python-headless opencv-python opencv-contrib-python",
    "dateutil": "python-dateutil",
    "decouple": "python-decouple",
    "discord": "discord.py",
    "dns": "dnspython",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "elftools": "pyelftools",
    "faiss": "faiss-cpu faiss-gpu",
    "ffmpeg": "ffmpeg-python",
    "firecrawl": "firecrawl-py",
    "fitz": "pymupdf",
    "fpdf": "fpdf2",
    "frontmatter": "python-frontmatter",
    "gi": "pygobject",
    "git": "gitpython",
    "github": "pygithub",
    "gitlab": "python-gitlab",
    "google.auth": "google-auth google-api-python-client",
    "google.cloud.secretmanager": "google-cloud-secret-manager",
    "google.generativeai": "google-generativeai",
    "google.oauth2": "google-auth google-api-python-client",
    "google.protobuf": "protobuf",
    "googleapiclient": "google-api-python-client",
    "grpc": "grpcio",
    "hcl2": "python-hcl2",
    "imblearn": "imbalanced-learn",
    "jose": "python-jose",
    "jwt": "pyjwt",
    "kafka": "kafka-python",
    "magic": "python-magic",
    "markdown_it": "markdown-it-py",
    "mem0": "mem0ai",
    "mpl_toolkits": "matplotlib",
    "mysql": "mysql-connector-python",
    "nacl": "pynacl",
    "newspaper": "newspaper3k",
    "nmap": "python-nmap",
    "odf": "odfpy",
    "opentelemetry": "opentelemetry-api",
    "osgeo": "gdal",
    "paho": "paho-mqtt",
    "pdfminer": "pdfminer.six pdfplumber",
    "pkg_resources": "setuptools",
    "pptx": "python-pptx",
    "psycopg2": "psycopg2-binary",
    "pwn": "pwntools",
    "pythoncom": "pywin32",
    "pywt": "pywavelets",
    "readability": "readability-lxml",
    "ruamel": "ruamel.yaml",
    "serial": "pyserial",
    "shapefile": "pyshp",
    "skbio": "scikit-bio",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "sksurv": "scikit-survival",
    "slugify": "python-slugify",
    "snowflake": "snowflake-connector-python",
    "socketio": "python-socketio",
    "socks": "pysocks",
    "speech_recognition": "speechrecognition",
    "tabula": "tabula-py",
    "talib": "ta-lib",
    "tavily": "tavily-python",
    "telebot": "pytelegrambotapi",
    "telegram": "python-telegram-bot",
    "umap": "umap-learn",
    "usb": "pyusb",
    "vertexai": "google-cloud-aiplatform",
    "weaviate": "weaviate-client",
    "websocket": "websocket-client",
    "whisper": "openai-whisper",
    "whois": "python-whois",
    "win32api": "pywin32",
    "win32com": "pywin32",
    "yaml": "pyyaml",
    "yara": "yara-python",
    "z3": "z3-solver",
    "zmq": "pyzmq",
}
_NAMESPACE = r"(google\.(?:analytics|cloud)|azure\.(?:ai|data|keyvault|mgmt|monitor|search|storage)|google|azure)\.\w+"


def top_module(dotted: str) -> str:
    """Return the part of a dotted name that one distribution holds: the first, or more in a shared namespace."""
    shared = re.match(_NAMESPACE, dotted)
    return shared[0] if shared else dotted.partition(".")[0]


def usual_distribution(module: str) -> str:
    module = re.sub(r"^(google\..*)_v\d\w*", r"\1", module)  # one distribution has all versions of an API
    return _HOLDERS[module].split()[0] if module in _HOLDERS else canonical(module)


def possible_distributions(module: str) -> set[str]:
    """Return the normalised names of the distributions that, once declared, are taken to hold `module`."""
    name = canonical(module)
    variants = (f"python-{name}", f"py{name}", f"{name}-python", f"{name}-py", f"{name}-binary", f"{name}-sdk")
    return {name, canonical(usual_distribution(module)), *variants, *map(canonical, _HOLDERS.get(module, "").split())}
