"""Drawing one person with OpenGL. This is the only module that needs the `render` extra."""

import functools
import weakref
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from hpe_jax.geometry.camera import Camera
from hpe_jax.rendering import shaders
from hpe_jax.rendering.lighting import Light
from hpe_jax.rendering.meshes import Mesh, unit
from hpe_jax.rendering.people import Person
from hpe_jax.rendering.poses import Pose

_SHADOW_PIXELS, _SHADOW_MM = 120, 540  # the side of the shadow map, which is centred on the neck
_DEPTH_MM = 1600  # how far a body reaches from its head
_ATTRIBUTES = {"position": 3, "normal": 3, "weights": 3, "uv": 2, "colour": 4, "decal_uv": 3}


class RenderingUnavailableError(RuntimeError):
    """ModernGL or EGL is missing. The message says how to install them."""


def draw(
    person: Person, pose: Pose, light: Light, camera: Camera, size: tuple[int, int], samples: float = 1.5
) -> np.ndarray:
    """Renders a person alone.

    Args:
        person, pose, light: what to draw.
        camera: a pinhole; any distortion is ignored.
        size: the picture's width and height.
        samples: the factor of supersampling along each side.

    Returns:
        Linear light as premultiplied RGBA, height × width × 4.
    """
    fine = np.ceil(np.array(size) * samples).astype(int)
    zoom = fine / size
    intrinsics = (*(zoom * (camera.fx, camera.fy)), *(zoom * (np.array([camera.cx, camera.cy]) + 0.5) - 0.5))
    layer = rasterizer().draw(person, pose, light, intrinsics, (int(fine[0]), int(fine[1])))
    return cv2.resize(layer, size, interpolation=cv2.INTER_AREA)


class _Uploaded(NamedTuple):
    mesh: Mesh
    surface: Any
    shadow: Any
    textures: tuple[Any, Any]


class _Rasterizer:
    def __init__(self) -> None:
        try:
            import moderngl

            self.gl = moderngl.create_context(330, standalone=True, backend="egl")  # type: ignore[arg-type]
        except Exception as error:  # glcontext raises a bare Exception
            raise RenderingUnavailableError(
                f"Rendering needs `pip install 'hpe-jax[render]'`, and EGL (on Debian, libegl1 and "
                f"libgl1-mesa-dri): {error}"
            ) from error
        gl = self.gl
        gl.gc_mode, gl.front_face = "context_gc", "cw"  # y runs down
        self.surface = {
            closed: gl.program(shaders.SKINNING, shaders.SURFACE.replace("CLOSED", str(int(closed))))
            for closed in (False, True)
        }
        self.depth = gl.program(shaders.SKINNING, shaders.DEPTH)
        self.light: Any = gl.program(shaders.FULL_SCREEN, shaders.LIGHT)
        self.screen = gl.vertex_array(self.light, [])
        self.shadow_depth = gl.depth_texture((_SHADOW_PIXELS,) * 2)
        self.shadow_target = gl.framebuffer(depth_attachment=self.shadow_depth)
        self.moments = gl.texture((_SHADOW_PIXELS,) * 2, 2, dtype="f4")
        self.moments.repeat_x = self.moments.repeat_y = False
        self.uploaded: weakref.WeakKeyDictionary[Person, list[_Uploaded]] = weakref.WeakKeyDictionary()
        self.targets = functools.lru_cache(maxsize=16)(self._targets)

    def draw(
        self, person: Person, pose: Pose, light: Light, intrinsics: tuple, size: tuple[int, int]
    ) -> np.ndarray:
        with self.gl:
            self.gl.gc()
            if person not in self.uploaded:
                self.uploaded[person] = [self._upload(mesh) for mesh in person.meshes]
            parts, bones = self.uploaded[person], _bones(person.joints, pose)
            to_light = _orthographic(light.key_direction, (bones[1] @ [0, 40, 70, 1])[:3])
            self._cast_shadows(parts, bones, to_light, light.softness)

            depths = (max(pose.position[2] - _DEPTH_MM, 50), pose.position[2] + _DEPTH_MM)
            surfaces, picture = self.targets(size)
            surfaces.use()
            surfaces.clear()
            for part in parts:
                program = self.surface[part.mesh.closed]
                _set(
                    program,
                    bones=bones,
                    projection=_perspective(intrinsics, size, *depths),
                    gloss=part.mesh.gloss,
                )
                _bind(program, base=part.textures[0], decal=part.textures[1])
                self._render(part.surface, part.mesh.closed)

            picture.use()
            self.gl.enable_only(self.gl.NOTHING)
            albedos, normals = surfaces.color_attachments
            _bind(
                self.light,
                albedos=albedos,
                normals=normals,
                depths=surfaces.depth_attachment,
                shadows=self.moments,
            )
            _set(self.light, camera=intrinsics, range=depths, to_light=to_light, **light._asdict())
            self.light["last"].value = (size[0] - 1, size[1] - 1)
            self.screen.render(vertices=3)
            return np.frombuffer(picture.read(components=4, dtype="f4"), np.float32).reshape(
                size[1], size[0], 4
            )

    def _cast_shadows(
        self, parts: list[_Uploaded], bones: np.ndarray, to_light: np.ndarray, softness: float
    ) -> None:
        self.shadow_target.use()
        self.shadow_target.clear()
        _set(self.depth, bones=bones, projection=to_light)
        for part in parts:
            self._render(part.shadow, part.mesh.closed)
        depth = np.frombuffer(self.shadow_depth.read(), np.float32).reshape(_SHADOW_PIXELS, -1).copy()
        sigma = softness * _SHADOW_PIXELS / _SHADOW_MM
        moments = cv2.GaussianBlur(cv2.merge([depth, depth * depth]), (0, 0), sigma)
        moments[[0, -1]] = moments[:, [0, -1]] = 9  # beyond the map there is no shadow
        self.moments.write(moments)

    def _render(self, vertex_array: Any, closed: bool) -> None:
        self.gl.enable_only(self.gl.DEPTH_TEST | (self.gl.CULL_FACE if closed else 0))
        vertex_array.render()

    def _upload(self, mesh: Mesh) -> _Uploaded:
        columns = (mesh.vertices, mesh.normals, mesh.weights, mesh.uv, mesh.colour, mesh.decal_uv)
        vertices = self.gl.buffer(np.concatenate(columns, 1, dtype=np.float32).tobytes())
        indices = self.gl.buffer(mesh.triangles.astype(np.uint32).tobytes())

        def vertex_array(program: Any) -> Any:
            used = [name for name in _ATTRIBUTES if program.get(name, None)]
            layout = " ".join(f"{n}f" if name in used else f"{n}x4" for name, n in _ATTRIBUTES.items())
            return self.gl.vertex_array(program, [(vertices, layout, *used)], indices)

        textures = (self._texture(mesh.texture), self._texture(mesh.decal))
        return _Uploaded(mesh, vertex_array(self.surface[mesh.closed]), vertex_array(self.depth), textures)

    def _texture(self, image: np.ndarray) -> Any:
        texture = self.gl.texture(image.shape[1::-1], 4, np.ascontiguousarray(image))
        texture.build_mipmaps(max_level=2)
        texture.filter = (self.gl.LINEAR_MIPMAP_NEAREST, self.gl.LINEAR)
        return texture

    def _targets(self, size: tuple[int, int]) -> tuple[Any, Any]:
        depth = self.gl.depth_texture(size)
        depth.compare_func = ""  # read as numbers
        surfaces = self.gl.framebuffer([self.gl.texture(size, 4), self.gl.texture(size, 4)], depth)
        return surfaces, self.gl.framebuffer([self.gl.texture(size, 4, dtype="f4")])


@functools.cache
def rasterizer() -> _Rasterizer:
    """The process's OpenGL context. Raises `RenderingUnavailableError` where there can be none."""
    return _Rasterizer()


def _set(program: Any, **uniforms: Any) -> None:
    for name, value in uniforms.items():
        if uniform := program.get(name, None):
            array = np.asarray(value, np.float32)
            uniform.write((array.swapaxes(-1, -2) if array.ndim > 1 else array).tobytes())  # by columns


def _bind(program: Any, **textures: Any) -> None:
    for location, (name, texture) in enumerate(textures.items()):
        if uniform := program.get(name, None):
            texture.use(location)
            uniform.value = location


def _bones(joints: np.ndarray, pose: Pose) -> np.ndarray:
    """The torso's, neck's and head's transforms. The head's is the pose itself; the others hang from it."""
    bend = Rotation.from_matrix(pose.head.T @ pose.torso).as_rotvec()
    neck = pose.head @ Rotation.from_rotvec(0.55 * bend).as_matrix()
    bones = np.tile(np.eye(4), (3, 1, 1))
    bones[:, :3, :3] = pose.torso, neck, pose.head
    bones[2, :3, 3] = pose.position
    bones[1, :3, 3] = pose.position + (pose.head - neck) @ joints[1]
    bones[0, :3, 3] = bones[1, :3, 3] + (neck - pose.torso) @ joints[0]
    return bones


def _perspective(intrinsics: tuple, size: tuple[int, int], near: float, far: float) -> np.ndarray:
    (fx, fy, cx, cy), (width, height) = intrinsics, size
    return np.array([
        [2 * fx / width, 0, (2 * cx + 1) / width - 1, 0],
        [0, 2 * fy / height, (2 * cy + 1) / height - 1, 0],
        [0, 0, (far + near) / (far - near), -2 * far * near / (far - near)],
        [0, 0, 1, 0],
    ])  # fmt: skip


def _orthographic(towards_light: np.ndarray, centre: np.ndarray) -> np.ndarray:
    x = unit(np.cross(towards_light, np.eye(3)[np.abs(towards_light).argmin()]))
    axes = np.array([x, np.cross(-towards_light, x), -towards_light / 1.5]) * 2 / _SHADOW_MM
    return np.vstack([np.column_stack([axes, -axes @ centre]), [0, 0, 0, 1]])
